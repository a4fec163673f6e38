const express = require("express");
const { Pool } = require("pg");
const { exportOrders } = require("./exports");

const pool = new Pool({ connectionString: process.env.DATABASE_URL });
const logIn = (req, res, next) => {
  req.user = { id: 7, tenantId: 42 };
  next();
};
const app = express().post("/exports", express.urlencoded({ extended: false }), logIn, exportOrders(pool));

const server = app.listen(0, "127.0.0.1", async () => {
  for (const form of process.argv.slice(2)) {
    const response = await fetch(`http://127.0.0.1:${server.address().port}/exports`, {
      method: "POST", body: new URLSearchParams(form), redirect: "manual",
    });
    const text = response.headers.get("location") ?? await response.text();
    console.log(JSON.stringify({ status: response.status, type: response.headers.get("content-type"), text }));
  }
  server.closeAllConnections();
  server.close();
  await pool.end();
});
