import type { RequestHandler } from "express";

const users: Record<string, { name: string; role: string }> = {
  "ada-token": { name: "ada", role: "manager" },
  "bob-token": { name: "bob", role: "clerk" },
};

export const session: RequestHandler = (req, res, next) => {
  res.locals.user = users[req.get("x-token") ?? ""];
  next();
};

export const signedIn: RequestHandler = (req, res, next) => (res.locals.user ? next() : res.sendStatus(401));
