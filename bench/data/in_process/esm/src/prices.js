export function total(price, quantity) {
  return price * quantity + 2;
}

export function label(id) {
  return `Item ${id}`;
}
