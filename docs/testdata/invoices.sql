-- The tables that the examples of reports and relations take for granted.
CREATE TABLE countries (code text PRIMARY KEY, name text);
CREATE TABLE customers (id bigint PRIMARY KEY, tenant_id integer NOT NULL, name text, number text, country text REFERENCES countries);
CREATE TABLE invoices (id bigint PRIMARY KEY, tenant_id integer NOT NULL, customer_id bigint REFERENCES customers,
    payer_number text, total_cents bigint, deleted_at timestamptz);
CREATE TABLE invoice_lines (id bigint PRIMARY KEY, invoice_id bigint NOT NULL REFERENCES invoices, sku text, quantity integer, amount numeric(10, 2));
CREATE TABLE tags (id bigint PRIMARY KEY, name text);
CREATE TABLE invoice_tags (invoice_id bigint REFERENCES invoices, tag_id bigint REFERENCES tags);
