const SEAT_CENTS = 2400;
const GROUP_SIZE = 6;
const GROUP_DISCOUNT = 0.15;

export function fareCents(seats: number): number {
  const discount = seats >= GROUP_SIZE ? GROUP_DISCOUNT : 0;
  return Math.round(seats * SEAT_CENTS * (1 - discount));
}
