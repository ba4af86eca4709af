"""Mutation testing damages results, alters inputs, and suggests checks that would notice a damage."""
