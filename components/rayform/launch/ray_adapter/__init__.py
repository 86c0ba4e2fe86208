"""Every use of Ray's private parts on the launcher. Each runs in a child process."""
