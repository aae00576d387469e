"""What each kind of figure shows, in the order of the report."""

CAPTION = ".caption.txt"  # ends the name of the file that holds a figure's title and footnotes
CAPTIONS = {
    "models": "Whole models against their peers",
    "headline": "Each workload's speed relative to its peer",
    "devices": "Each workload's time on each device",
    "speedup": "Each kernel's speed-up over the default",
    "matmul": "The matmul ladder",
    "kernels": "Where a tuned model's time goes",
    "positions": "Tokens a second against position",
    "lengths": "Time against sequence length",
    "roofline": "The roofline",
    "sizes": "Throughput against size",
    "landscape": "Every candidate, and how many ended in each way",
    "search": "The best so far against search time",
    "grid": "Parameter grids",
}
