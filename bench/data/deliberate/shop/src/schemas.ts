import { z } from "zod";

export const Signup = z.object({
  name: z.string(),
  password: z.string().min(6),
});
