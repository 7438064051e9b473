"""What all parts use: files, threads, progress, memory and compiling."""
