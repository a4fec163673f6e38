-- Two more ways to keep tenants and users apart.

ALTER TABLE pgexport.export_reports
    ADD COLUMN session_settings jsonb,
    ADD COLUMN tenant_schema    text;
