"""What commands return, and how it is shown. Start with `results`; `rendering` turns `blocks` into text or HTML."""
