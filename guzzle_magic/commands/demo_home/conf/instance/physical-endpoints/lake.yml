technology: delta
path: data/lake
database: shop
