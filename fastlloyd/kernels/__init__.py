"""Compiled code: ``screening`` and ``exact``, over ``simd`` and ``runtime``."""
