"""The isolation that the guest gives itself, with Landlock and seccomp, where it has no namespaces."""
