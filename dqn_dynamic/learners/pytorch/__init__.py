"""The learners that need torch, which loads only when one of them is asked for."""
