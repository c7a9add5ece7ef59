"""The thin API: check the input, call a kernel, build a result."""
