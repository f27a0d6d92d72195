import { fareCents } from "./fares.ts";

export interface Show {
  id: number;
  capacity: number;
  sold: number;
}

export interface Booking {
  seats: number;
  cents: number;
}

export const shows: Show[] = [];

export function open(capacity: number): Show {
  const show = { id: shows.length, capacity, sold: 0 };
  shows.push(show);
  return show;
}

export function book(show: Show, seats: number): Booking | undefined {
  if (show.sold + seats > show.capacity) {
    return undefined;
  }
  show.sold += seats;
  return { seats, cents: fareCents(seats) };
}
