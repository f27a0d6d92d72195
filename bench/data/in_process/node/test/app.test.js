import assert from "node:assert";
import { describe, test } from "node:test";
import request from "supertest";
import { app } from "../src/app.js";

describe("shop", () => {
  test("total", async () => {
    const reply = await request(app).get("/total?quantity=1");
    assert.strictEqual(reply.body.total, 5);
  });

  test("label", async () => {
    await request(app).get("/label").expect(200, { label: "Item 1" });
  });

  test("own setup", () => {
    assert.strictEqual(`${process.env.CURRENCY} ${process.env.REGION}`, "EUR north");
  });

  test.skip("refund", () => {});
});
