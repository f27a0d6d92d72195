function total(price, quantity) {
  return price * quantity + 2;
}

function label(id) {
  return `Item ${id}`;
}

module.exports = { label, total };
