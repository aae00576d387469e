"""What each kind of figure shows, in the order of the report."""

CAPTIONS = {
    "headline": "Each workload's speed relative to its peer",
    "devices": "Each workload's time on each device",
    "speedup": "Each kernel's speed-up over the default",
    "matmul": "The matmul ladder",
    "kernels": "Each kernel before and after tuning",
    "roofline": "The roofline",
    "sizes": "Throughput against size",
    "landscape": "Every candidate, and how many ended in each way",
    "search": "The best so far against search time",
    "grid": "Parameter grids",
}
