"""Plain text: how messages are phrased, where words end, and how secrets are masked."""
