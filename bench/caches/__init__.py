"""Other tools' caches, beside the servers and the local folders that those tools use without kiln."""
