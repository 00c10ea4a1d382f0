job:
  type: processing
  description: Customers, with a new version for each move.
source:
  endpoint: lake
  properties: {table: customers}
target:
  endpoint: lake
  operation: effective_date_merge
  primary_key_columns: [customer_id]
  properties:
    table: dim_customer
    history_columns: [city]
  additional_columns:
    - {name: customer_key, framework_column: w_sequence_key}
    - {name: valid_from, framework_column: w_eff_start_date_ts}
    - {name: valid_to, framework_column: w_eff_end_date_ts}
    - {name: is_current, framework_column: w_current_record_flag}
