"""What a tensor is made of: dtypes, devices, layouts, storage and errors."""
