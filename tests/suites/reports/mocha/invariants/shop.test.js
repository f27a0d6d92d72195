const assert = require('node:assert/strict');
const { total } = require('./client');

describe('orders', () => {
  describe('small ones', () => {
    it('cost five (net)', async () => {
      assert.equal(await total(1), 5);
    });
  });
  for (const count of [1, 2]) {
    it(`charge for ${count} items`, async () => {
      assert.ok((await total(count)) > count);
    });
  }
  it('are listed', () => {});
  it('can be returned');
});

describe('refunds', () => {
  before(async () => {
    assert.equal(await total(2), 8);
  });
  it('are listed', () => {});
  it.skip('are paid', () => {});
});

it('is open', () => {});
