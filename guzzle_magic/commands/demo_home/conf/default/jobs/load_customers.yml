job:
  type: ingestion
  description: The day's customer list.
source:
  endpoint: inbox
  properties:
    source_file_pattern: "customers_${business_date[0..9]}.csv"
    format: delimited
schema:
  columns:
    - {name: customer_id, primary_key: true, nullable: false}
    - {name: city, transform_sql: "trim(@)"}
target:
  endpoint: lake
  operation: overwrite
  properties: {table: customers}
