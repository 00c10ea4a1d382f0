job:
  type: processing
  description: The day's sales, by the city that the customer lived in then.
source:
  endpoint: lake
  properties:
    sql: |
      SELECT o.ordered_on, c.city, count(*) AS orders, sum(o.amount) AS revenue
      FROM orders o
      LEFT JOIN dim_customer c
        ON c.customer_id = o.customer_id
       AND o.ordered_on BETWEEN c.valid_from AND coalesce(c.valid_to, o.ordered_on)
      WHERE o.ordered_on = to_date('${business_date}')
      GROUP BY 1, 2
target:
  endpoint: lake
  operation: merge
  incremental: true
  primary_key_columns: [ordered_on, city]
  properties: {table: daily_sales}
