"""Works out which nodes some Pods need. Nothing here does I/O."""
