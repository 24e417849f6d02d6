"""From files and overrides to a plan. Hydra composes, and pydantic validates."""
