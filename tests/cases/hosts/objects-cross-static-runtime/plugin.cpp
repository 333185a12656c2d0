
long* make_number() { return new long(7); }

void destroy_number(long* number) { delete number; }
