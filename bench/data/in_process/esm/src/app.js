import express from "express";
import { label, total } from "./prices.js";

export const app = express();

app.get("/total", (request, response) => {
  response.json({ total: total(3, Number(request.query.quantity)) });
});

app.get("/label", (request, response) => {
  response.json({ label: label(1) });
});
