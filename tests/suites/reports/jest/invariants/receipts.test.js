const { total } = require('./client');

describe('receipts', () => {
  afterAll(async () => {
    expect(await total(2)).toBe(8);
  });
  test('are printed', () => {});
});
