"""`tw.compile`: record a call's launches, improve them, and replay them while its guards hold."""
