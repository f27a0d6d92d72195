const express = require("express");
const { label, total } = require("./prices.js");

const app = express();

app.get("/total", (request, response) => {
  response.json({ total: total(3, Number(request.query.quantity)) });
});

app.get("/label", (request, response) => {
  response.json({ label: label(1) });
});

module.exports = { app };
