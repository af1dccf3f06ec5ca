select age / 10 * 10 as decade, count(mail) as customers
from {{ ref('customers') }}
group by 1
