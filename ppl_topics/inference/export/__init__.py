"""A model and its guide as plain Pyro programs, for Pyro's own tools."""

from ppl_topics.inference.export.programs import PyroProgram, program

__all__ = ["PyroProgram", "program"]
