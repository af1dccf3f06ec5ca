select name, lower(mail) as mail, split_part(mail, '@', 2) as domain, birth_day, age, gender, blood_type, postal_code
from {{ source('lake', 'user_info') }}
