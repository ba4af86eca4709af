"""What is asked of a pass beyond its tests: drift, suggested checks and a second opinion."""
