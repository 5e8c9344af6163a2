"""The devices: one interface, and a folder for each device that implements it."""
