import { describe, expect, test } from "vitest";
import request from "supertest";
import { app } from "./app.js";

describe("shop", () => {
  test("total", async () => {
    const reply = await request(app).get("/total?quantity=1");
    expect(reply.body.total).toBe(5);
  });

  test("label", async () => {
    await request(app).get("/label").expect(200, { label: "Item 1" });
  });

  test("own setup", () => {
    expect(`${process.env.CURRENCY} ${process.env.REGION}`).toBe("EUR north");
  });

  test.skip("refund", () => {});
});
