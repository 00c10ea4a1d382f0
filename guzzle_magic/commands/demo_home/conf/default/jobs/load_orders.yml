job:
  type: ingestion
  description: The day's order files, each loaded once.
source:
  endpoint: inbox
  properties:
    source_file_pattern: "orders_${business_date[0..9]}*.csv"
    format: delimited
schema:
  columns:
    - {name: order_id, data_type: bigint, primary_key: true, nullable: false}
    - {name: ordered_on, data_type: date}
    - {name: amount, data_type: "decimal(12,2)", validate_sql: "@ >= 0"}
target:
  endpoint: lake
  operation: append
  properties: {table: orders}
reject:
  failure_threshold: 40
