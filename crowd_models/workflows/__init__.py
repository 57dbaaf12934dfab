"""The calls that fit, calibrate and check in one step."""
