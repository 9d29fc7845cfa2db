"""Runs a program, and first prints the CPU that its imports took: they vary more than a small workload costs."""

import asyncio
import os
import runpy
import sys
import time

import uvloop

if os.environ.get("BENCHMARK_UVLOOP"):  # For the floor and kopf too; `run()` uses it anyway.
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="imports_only")
print(f"imports took {time.process_time()}", flush=True)
runpy.run_path(sys.argv[0], run_name="__main__")
