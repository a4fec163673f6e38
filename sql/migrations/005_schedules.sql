-- Periods, and schedules that the application makes for its users.

DROP FUNCTION IF EXISTS pgexport.check_request(pgexport.export_jobs);  -- it now takes the day that periods count from
