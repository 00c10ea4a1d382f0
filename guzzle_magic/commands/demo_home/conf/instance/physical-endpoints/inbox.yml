technology: file
path: data/inbox
