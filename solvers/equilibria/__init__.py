"""Solution concepts that are computed directly, on the host or on the device, not learned."""
