"""What differs between database servers: how they read SQL, keep a session, and stop a statement."""
