abort "The site's ping was loaded."
