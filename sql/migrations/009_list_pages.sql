-- What a list page's export needs of a report, and of the translation of a request.
ALTER TABLE pgexport.export_reports
    ADD COLUMN default_columns    text[],
    ADD COLUMN text_search_config text;

ALTER TYPE pgexport.target ADD ATTRIBUTE search_config text;        -- the report's, for matches
ALTER TYPE pgexport.request_parts ADD ATTRIBUTE json_fields text[];  -- the exported columns that are fields inside JSON
