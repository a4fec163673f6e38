require "logger"
require "ostruct"
require "rails"
require "active_record/railtie"
require "action_controller/railtie"

class Shop < Rails::Application
  config.load_defaults 6.1
  config.root = __dir__
  config.eager_load = false
  config.secret_key_base = "test"
  config.logger = Logger.new($stderr, level: :warn)
  config.hosts.clear
  config.action_controller.allow_forgery_protection = false
end
Shop.initialize!
Shop.routes.draw { resources :exports, only: :create }

class ApplicationRecord < ActiveRecord::Base
  self.abstract_class = true
end

class ApplicationController < ActionController::Base
  def current_user = OpenStruct.new(id: 7, tenant_id: 42)
end

ApplicationRecord.connection
require_relative "export_job"
require_relative "exports_controller"

ExportJob.partial_writes = false # every column is sent, as from Rails 7 on
job = ExportJob.create!(report: "orders", tenant_id: "42", requested_by: "7", columns: %w[id total], filters: { status: "new" })
listed = ExportJob.where(tenant_id: "42", requested_by: "7").last
raise listed.inspect unless [listed.id, listed.format, listed.columns] == [job.id, "csv", %w[id total]]

dump = ActiveRecord::SchemaDumper.dump(ApplicationRecord.connection, StringIO.new).string
raise dump if dump.include?("export_jobs") || !dump.include?("orders")

ARGV.each do |form|
  response = Rack::MockRequest.new(Shop).post("/exports", input: form)
  puts({ status: response.status, type: response.content_type, text: response.location || response.body }.to_json)
end
