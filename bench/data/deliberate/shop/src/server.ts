import express from "express";
import { Signup } from "./schemas";
import { session, signedIn } from "./session";

const app = express();
const orders = [
  { id: 1, customer: "ada", total: 1200 },
  { id: 2, customer: "bob", total: 800 },
];

app.use(express.json());
app.use(session);

app.get("/health", (req, res) => res.json({ ok: true }));

app.get("/reports/sales", (req, res) => {
  res.json({ total: orders.reduce((sum, order) => sum + order.total, 0) });
});

app.get("/orders", signedIn, (req, res) => {
  res.json(orders);
});

app.post("/refunds", signedIn, (req, res) => {
  res.status(201).json({ refunded: req.body.order });
});

app.post("/signup", (req, res) => {
  const form = Signup.safeParse(req.body);
  if (!form.success) return res.status(400).json(form.error.issues);
  res.status(201).json({ name: form.data.name });
});

app.post("/cart", (req, res) => {
  const { sku, quantity } = req.body;
  res.json({ sku, quantity });
});

app.post("/notes", (req, res) => {
  res.status(201).json({ length: req.body.text.length });
});

app.get("/quote", (req, res) => {
  res.json({ shipping: Number(req.query.total) >= 5000 ? 0 : 499 });
});

app.listen(Number(process.env.PORT), "127.0.0.1");
