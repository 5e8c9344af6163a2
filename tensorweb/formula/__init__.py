"""The scalar language in which elementwise work is written once for every device."""
