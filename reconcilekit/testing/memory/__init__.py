"""An API server that lives in the test's own process, behind the transport seam."""
