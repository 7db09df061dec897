"""Running a program and reading what it does: its sites, plates, conjugate pairs and faults."""
