"""Moment problems and sum-of-squares programs from control, beside CSDP."""
